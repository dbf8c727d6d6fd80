"""`python -m demur`, which runs the command line."""

from demur.cli import main

if __name__ == "__main__":
    main()
