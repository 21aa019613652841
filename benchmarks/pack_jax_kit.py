"""The command of jax_kit/pack.py."""

from jax_kit.pack import main

if __name__ == "__main__":
    main()
