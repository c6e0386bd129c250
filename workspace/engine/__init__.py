"""Request assembly, the repack policy and the meter. Everything here is pure: no I/O and no clock."""
