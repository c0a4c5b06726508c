"""The serial link: its frames, the client, and verification against the interpreter."""
