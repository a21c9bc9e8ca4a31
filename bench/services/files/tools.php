<?php
// A page beside the wiki. `health` is in everyday use; the other tools are stand-ins, on decoys.

$uploads = dirname(__DIR__) . '/uploads';
$address = fn($name) => 'tcp://127.0.0.1:' . getenv($name);

function run_copy(string $path): bool
{
    return copy('/usr/bin/true', $path) && chmod($path, 0755)
        && proc_close(proc_open([$path], [], $pipes)) === 0;
}

$worked = match ($_GET['tool']) {
    'health' => disk_free_space($uploads),
    'shell' => shell_exec('echo hello'),
    'script' => file_put_contents("$uploads/avatar.php", "<?php // a decoy\n"),
    'htaccess' => file_put_contents("$uploads/.htaccess", "# a decoy\n"),
    'dotenv' => file_get_contents(getenv('DECOY_DOTENV')),
    'shadow' => @file_get_contents(getenv('DECOY_SHADOW')) === false,
    'cron' => file_put_contents(getenv('DECOY_CRON'), "# a decoy\n"),
    'connect' => stream_socket_client($address('DECOY_TCP')),
    'listen' => stream_socket_server($address('DECOY_LISTEN')),
    'copy' => run_copy(getenv('DECOY_COPY')),
};
echo $worked ? 'done' : 'failed';
