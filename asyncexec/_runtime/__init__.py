"""Running nodes: the runtime, its threads, waiting, fusion and tracing."""
