<?php
// Uses mysqli with compression and cursors. Arguments: the port, root's password and a file of rows.

declare(strict_types=1);

const ROWS = 20000;

function check(bool $holds): void
{
    if (!$holds) {
        throw new RuntimeException('wrong answer');
    }
}

function work(mysqli $db, string $file): void
{
    $db->query('TRUNCATE copy');
    $db->query("LOAD DATA LOCAL INFILE '{$db->real_escape_string($file)}' INTO TABLE copy");
    $rows = $db->query('SELECT * FROM copy')->fetch_all();
    check(count($rows) === ROWS && $rows === $db->query('SELECT * FROM t')->fetch_all());
    foreach ([1, 30, 70000, 8500000] as $bytes) {
        $value = str_repeat(bin2hex(random_bytes(min($bytes, 500000))), max(1, intdiv($bytes, 500000)));
        check($db->query("SELECT '$value' AS v")->fetch_column() === $value);
    }
    foreach ([ROWS, 0] as $last) {
        $cursor = $db->prepare('SELECT id FROM t WHERE id <= ?');
        $cursor->attr_set(MYSQLI_STMT_ATTR_CURSOR_TYPE, MYSQLI_CURSOR_TYPE_READ_ONLY);
        $cursor->execute([$last]);
        $cursor->bind_result($id);
        for ($seen = 0; $cursor->fetch(); $seen++) {
            check($id === $seen + 1);
            check($id % 1000 !== 0 || $db->query('SELECT 7')->fetch_column() === '7');
        }
        check($seen === $last);
    }
}

[, $port, $password, $file] = $argv;
$tls = MYSQLI_CLIENT_SSL | MYSQLI_CLIENT_SSL_DONT_VERIFY_SERVER_CERT;
$ways = ['plain' => 0, 'compressed' => MYSQLI_CLIENT_COMPRESS, 'compressed in TLS' => MYSQLI_CLIENT_COMPRESS | $tls];
foreach ($ways as $name => $flags) {
    $db = mysqli_init();
    $db->options(MYSQLI_OPT_LOAD_DATA_LOCAL_DIR, dirname($file));
    $db->real_connect('127.0.0.1', 'root', $password, 'app', (int) $port, null, $flags);
    work($db, $file);
    echo "$name\n";
}
