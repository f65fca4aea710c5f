"""`python -m tabpfn_ext` is `tabpfn-ext`."""

from tabpfn_ext.cli import main

if __name__ == "__main__":
    main()
