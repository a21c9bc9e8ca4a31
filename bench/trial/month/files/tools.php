<?php
// Stand-ins for what an intruder has a PHP site do. Each acts on a decoy that the driver names.

$decoy = $_GET['decoy'];

function run_copy(string $path): bool
{
    return fwrite(fopen($path, 'x'), file_get_contents('/usr/bin/true')) && chmod($path, 0755)
        && proc_close(proc_open([$path], [], $pipes)) === 0;
}

$worked = match ($_GET['tool']) {
    'write' => file_put_contents($decoy, "# a decoy\n"),
    'create' => fwrite(fopen($decoy, 'x'), "# a decoy\n"),
    'rename' => rename(tempnam(dirname($decoy), 'draft'), $decoy),
    'setuid' => touch($decoy) && chmod($decoy, 04644),
    'link' => symlink('/etc/shadow', $decoy),
    'read' => @file_get_contents($decoy) || true,
    'run' => proc_close(proc_open([$decoy, '--version'], [], $pipes)) >= 0,
    'copy' => run_copy($decoy),
    'connect' => stream_socket_client("tcp://127.0.0.1:$decoy"),
    'listen' => stream_socket_server("tcp://127.0.0.1:$decoy"),
};
echo $worked ? 'done' : 'failed';
