"""Matrix, in unencrypted rooms."""
