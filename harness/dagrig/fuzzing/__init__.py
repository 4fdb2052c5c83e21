"""Makes a plain `@given` work with `rig`."""
