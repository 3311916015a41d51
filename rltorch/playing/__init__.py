"""Using a learned policy: playing fresh episodes, and filming one."""
