"""The schemas of `agents.yaml` and `tuner.yaml`, and how they are read and edited."""
