"""Adapters from an autopilot's or a gimbal's messages to `geo.reports`. Each lists its `INPUTS`."""
