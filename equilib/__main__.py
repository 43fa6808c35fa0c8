"""Lets `python -m equilib` stand for `equilib`."""

from equilib.cli import main

if __name__ == "__main__":
    main(prog_name="equilib")
