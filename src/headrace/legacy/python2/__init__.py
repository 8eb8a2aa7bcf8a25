"""Python 2 on Python 3. `syntax`, `statements` and `rules` translate it, and the rest is what that code calls."""
