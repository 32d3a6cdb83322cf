"""Observations and actions as arrays: layouts, masks, frames and normalisation."""
