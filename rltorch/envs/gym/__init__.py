"""Gymnasium's environments: loading them, finding their models, and stepping real copies."""
