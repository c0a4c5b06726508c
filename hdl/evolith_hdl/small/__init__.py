"""The shared-multiplier core: a program is lowered to tasks, then to microcode, which one pipeline runs."""
