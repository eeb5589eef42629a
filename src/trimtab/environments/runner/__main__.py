"""Every run pays for these imports, so the collector does not go through them as they grow."""

from trimtab import collector

if __name__ == "__main__":
    with collector.paused():
        from trimtab.environments.runner import program
        from trimtab.kube import transport  # noqa: F401 (`connect` would import it a moment later)

    program.main()
