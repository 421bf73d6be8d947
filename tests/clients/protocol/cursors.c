/* Fetches from cursors through libmariadb or libmysqlclient. Arguments: the port and root's password. */

#include <mysql.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ROWS 20000
#define CHECK(test) ((test) ? (void)0 : fail(__LINE__))

struct cursor {
  MYSQL_STMT *statement;
  int id;
  char text[128];
};

static MYSQL *db;

static void fail(int line) {
  fprintf(stderr, "line %d: %s\n", line, mysql_error(db));
  exit(1);
}

static void open_cursor(struct cursor *cursor, const char *sql, unsigned long rows_per_fetch) {
  unsigned long type = CURSOR_TYPE_READ_ONLY;
  MYSQL_BIND columns[2] = {
      {.buffer_type = MYSQL_TYPE_LONG, .buffer = &cursor->id},
      {.buffer_type = MYSQL_TYPE_STRING, .buffer = cursor->text, .buffer_length = sizeof cursor->text},
  };
  cursor->statement = mysql_stmt_init(db);
  CHECK(!mysql_stmt_prepare(cursor->statement, sql, strlen(sql)));
  CHECK(!mysql_stmt_attr_set(cursor->statement, STMT_ATTR_CURSOR_TYPE, &type));
  CHECK(!mysql_stmt_attr_set(cursor->statement, STMT_ATTR_PREFETCH_ROWS, &rows_per_fetch));
  CHECK(!mysql_stmt_execute(cursor->statement));
  CHECK(!mysql_stmt_bind_result(cursor->statement, columns));
}

/* The next row's id, or 0 at the end. */
static int next(struct cursor *cursor) {
  int status = mysql_stmt_fetch(cursor->statement);
  if (status == MYSQL_NO_DATA) return 0;
  CHECK(status == 0 && atoi(cursor->text) == cursor->id);
  return cursor->id;
}

static void work(void) {
  struct cursor up, down, empty;
  open_cursor(&up, "SELECT id, c FROM t", 7);
  open_cursor(&down, "SELECT id, c FROM t ORDER BY c DESC", 1000);
  open_cursor(&empty, "SELECT id, c FROM t WHERE id < 0", 1);
  CHECK(next(&empty) == 0);
  CHECK(!mysql_query(db, "BEGIN"));
  for (int id = 1; id <= ROWS; id++) {
    CHECK(next(&up) == id && next(&down) == ROWS + 1 - id);
    if (id % 5000 == 1) CHECK(!mysql_query(db, "DELETE FROM t ORDER BY id DESC LIMIT 100"));
  }
  CHECK(next(&up) == 0 && next(&down) == 0);
  CHECK(!mysql_query(db, "ROLLBACK"));

  CHECK(!mysql_stmt_execute(up.statement) && next(&up) == 1);
  CHECK(!mysql_stmt_execute(up.statement) && next(&up) == 1);
  CHECK(!mysql_stmt_reset(up.statement));
  CHECK(!mysql_stmt_execute(up.statement) && !mysql_stmt_store_result(up.statement));
  CHECK(mysql_stmt_num_rows(up.statement) == ROWS);
  CHECK(!mysql_stmt_execute(down.statement) && next(&down) == ROWS);
  CHECK(!mysql_stmt_close(up.statement) && !mysql_stmt_close(down.statement));
  CHECK(!mysql_stmt_close(empty.statement) && !mysql_ping(db));
}

int main(int count, char **arguments) {
  for (int compress = 0; compress <= 1; compress++) {
    db = mysql_init(NULL);
    unsigned long flags = compress ? CLIENT_COMPRESS : 0;
    CHECK(mysql_real_connect(db, "127.0.0.1", "root", arguments[2], "app", atoi(arguments[1]), NULL, flags));
    work();
    mysql_close(db);
    puts(compress ? "compressed" : "plain");
  }
  return 0;
}
