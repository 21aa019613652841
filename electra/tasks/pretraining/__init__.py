"""Replaced-token detection: ELECTRA's pretraining task."""
