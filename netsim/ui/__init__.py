"""The command line, prompt, browser view, figures and report."""
