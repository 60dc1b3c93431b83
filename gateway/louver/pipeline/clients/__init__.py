"""What both doors enforce on connected clients: their number, their pace, and that their access lasts."""
