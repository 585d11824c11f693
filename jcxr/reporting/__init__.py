"""Draws overlays and plots, and renders the HTML reports."""
