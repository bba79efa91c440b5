import sys

from keepwarm._launch import start_if_plain


def main() -> None:
    start_if_plain(sys.argv[1:])
    from keepwarm import _cli

    _cli.main()


if __name__ == "__main__":
    main()
