"""`python -m survroc` is the `survroc` command."""

from survroc._cli.main import main

if __name__ == "__main__":
    main(prog_name="survroc")
