"""Parsing XML safely, and reading a dump's header with it."""

import re

from lxml import etree

from data_prep.common.console import warn
from data_prep.wiki.site import Site

# Without `huge_tree`, libxml2 refuses elements nested more than 256 deep.
_PARSER = etree.XMLParser(
    resolve_entities=False, load_dtd=False, no_network=True, remove_comments=True, remove_pis=True
)
_LANGUAGE = re.compile(rb"""xml:lang\s*=\s*["']([A-Za-z0-9-]+)""")
_DATABASE = re.compile(r"([a-z]{2,3}(?:_[a-z]+)*)wik(?:i|tionary)[a-z]*")


def parse_xml(xml: bytes) -> etree._Element:
    """Parse one element of a dump. It has no DOCTYPE, so it can define no entity."""
    return etree.fromstring(xml, _PARSER)


def read_site(name: str, root_attributes: bytes, siteinfo: bytes) -> Site:
    """The wiki that `<mediawiki>`'s attributes and the content of `<siteinfo>` describe."""
    try:
        header = parse_xml(b"<siteinfo>" + siteinfo + b"</siteinfo>")
    except etree.XMLSyntaxError:
        warn(f"{name}: its <siteinfo> is not valid UTF-8 XML. Reading on without it.")
        header = etree.Element("siteinfo")

    language = ""
    if declared := _LANGUAGE.search(root_attributes):
        language = declared[1].decode()
    elif database := _DATABASE.fullmatch(header.findtext("dbname", "")):
        language = database[1].replace("_", "-")

    namespaces = {
        entry.text.strip().casefold(): int(key)
        for entry in header.iter("namespace")
        if entry.text and re.fullmatch(r"-?[0-9]{1,9}", key := entry.get("key", ""))
    }
    copy = etree.tostring(header, encoding="utf-8") if len(header) else b""
    return Site(language, namespaces, copy)
