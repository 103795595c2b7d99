"""Running nodes: the engine, its threads, waiting, fusion and tracing."""
