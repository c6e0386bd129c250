"""What every panel is built from, and all that the engine needs. Nothing here touches a disk, git or a process."""
