"""ebph-replay: the rules of ebph/model/ applied to traces, with neither root nor bcc."""
