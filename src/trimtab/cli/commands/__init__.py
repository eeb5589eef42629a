"""The commands' arguments and help. The work is done in modules that they import late, so that --help is quick."""
