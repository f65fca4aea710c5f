"""The AutoML Benchmark's command line, with no AMLB needed. The same as `tabpfn-ext run`."""

from tabpfn_ext.cli.run import command

if __name__ == "__main__":
    command()
