"""The C back end: generated sources, firmware and its cost."""
