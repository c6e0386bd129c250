"""What programs and installed packages add: tools, kinds of panel and commands."""
