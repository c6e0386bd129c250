"""Reads and writes files, and asks git about them."""
