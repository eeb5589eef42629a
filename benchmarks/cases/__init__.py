"""Each module is one case: `async def run(options) -> Findings`. Its docstring is its line in `--help`."""
