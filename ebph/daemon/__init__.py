"""ebphd: the main loop, the socket server and the outputs."""
