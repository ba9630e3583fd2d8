"""The ranker's kinds of evidence. Each file holds one `ranker.signal.Signal`."""
