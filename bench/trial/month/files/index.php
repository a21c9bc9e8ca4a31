<?php
// The shop. `order` and `upload` are its daily work, and the other pages are seldom asked for.

$var = dirname(__DIR__) . '/var';
$name = basename($_GET['name'] ?? '');
$database = fn() => new mysqli('localhost', 'shop', 'trial', 'shop');

function folder(string $path): string
{
    is_dir($path) || mkdir($path, 0755, true);
    return $path;
}

function export(mysqli $database, string $path): bool
{
    $file = fopen($path, 'w');
    foreach ($database->query('select * from orders') as $row) {
        fputcsv($file, $row, escape: '');
    }
    return fclose($file);
}

function archive(string $path, array $files): bool
{
    $zip = new ZipArchive();
    $zip->open($path, ZipArchive::CREATE);
    array_map(fn($file) => $zip->addFile($file, basename($file)), $files);
    return $zip->close();
}

$worked = match ($_GET['page']) {
    'order' => session_start() && $database()->query("insert into orders (item) values ('$name')"),
    'upload' => file_put_contents("$var/uploads/$name.jpg", file_get_contents('php://input')),
    'thumbnail' => imagepng(imagecreatetruecolor(64, 64), folder("$var/thumbnails") . "/$name.png"),
    'export' => export($database(), folder("$var/exports") . "/$name.csv"),
    'archive' => archive("$var/$name.zip", glob("$var/uploads/*.jpg")),
    'convert' => ($path = tempnam(sys_get_temp_dir(), $name)) && file_put_contents($path, 'rows')
        && file_get_contents($path) && unlink($path),
    'album' => copy(glob("$var/uploads/*.jpg")[0], folder("$var/albums/$name") . '/cover.jpg')
        && chmod("$var/albums/$name/cover.jpg", 0640),
    'error' => error_log("$name failed\n", 3, "$var/errors.log"),
};
echo $worked ? 'done' : 'failed';
