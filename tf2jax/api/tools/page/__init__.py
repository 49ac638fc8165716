"""One self-contained web page that draws a model's graph."""
