// Prints what mysql2 sees. Arguments: the port and root's password.
import mysql from "mysql2/promise";

const [port, password] = process.argv.slice(2);
const options = { supportBigNumbers: true, multipleStatements: true, timezone: "Z" };
const db = await mysql.createConnection({ host: "127.0.0.1", port, user: "root", password, database: "shop", ...options });
const show = ([rows]) => console.log(JSON.stringify(rows));

await db.query("SET time_zone = '+00:00'");
for (const method of ["query", "execute"]) {
  show(await db[method]("SELECT * FROM products ORDER BY id"));
  for (const key of [1, 1.5, "2", true, null, 9007199254740993n]) {
    show(await db[method]("SELECT id, title FROM products WHERE id = ?", [key]));
  }
  show(await db[method]("SELECT id FROM products WHERE created > ? ORDER BY id LIMIT ?", [new Date(0), 5]));
}
show(await db.query("SELECT COUNT(*) AS n FROM makers; SELECT name FROM makers ORDER BY id DESC LIMIT 1"));

await db.query("CREATE TABLE visits (id INT AUTO_INCREMENT PRIMARY KEY, page VARCHAR(20) UNIQUE, body BLOB)");
await db.beginTransaction();
const [added] = await db.query("INSERT INTO visits (page, body) VALUES ?", [[["a'b", Buffer.from([0, 255])], ["é", null]]]);
console.log(added.affectedRows, added.insertId);
await db.commit();
await db.execute("INSERT INTO visits (page) VALUES (?)", ["E"]).catch((error) => console.log(error.code));
const [changed] = await db.execute("UPDATE visits SET body = ?", [Buffer.from([0, 255])]);
console.log(changed.affectedRows, changed.changedRows);
await db.ping();
show(await db.execute("SELECT * FROM visits ORDER BY id"));
await db.end();
