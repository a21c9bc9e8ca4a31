"""ebph-replay: the rules of ebph/model/ applied to traces, with neither root nor bcc.

A filter that leaves no sign in the trace, such as strace's `-e trace=!futex`, is not noticed. A #!
script that was already running shows as its interpreter. Dynamic loaders are not followed.
"""
