"""Lets `python -m equilib` stand for `equilib`."""

from equilib.cli import run

if __name__ == "__main__":
    run()
