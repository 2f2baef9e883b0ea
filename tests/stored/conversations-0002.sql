-- conversations.sqlite3 as migration 0002_exchange_seen_from left it. Never edit this; add a newer file.
BEGIN TRANSACTION;
CREATE TABLE "django_migrations" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "app" varchar(255) NOT NULL, "name" varchar(255) NOT NULL, "applied" datetime NOT NULL);
INSERT INTO "django_migrations" VALUES(1,'web','0001_initial','2026-12-31 03:35:30.661492');
INSERT INTO "django_migrations" VALUES(2,'web','0002_exchange_seen_from','2026-12-31 03:35:30.694148');
CREATE TABLE "web_conversation" ("id" char(32) NOT NULL PRIMARY KEY, "title" varchar(80) NOT NULL, "mode" varchar(16) NOT NULL, "updated" datetime NOT NULL);
INSERT INTO "web_conversation" VALUES('00000000000040008000000000000002','Name a colour.','off','2026-12-31 03:35:30.715288');
CREATE TABLE "web_exchange" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "question" text NOT NULL, "question_tokens" integer unsigned NOT NULL CHECK ("question_tokens" >= 0), "status" varchar(16) NOT NULL, "reasoning" text NOT NULL, "answer" text NOT NULL, "error" text NOT NULL, "prompt_tokens" integer unsigned NOT NULL CHECK ("prompt_tokens" >= 0), "reply_tokens" integer unsigned NOT NULL CHECK ("reply_tokens" >= 0), "reasoning_tokens" integer unsigned NOT NULL CHECK ("reasoning_tokens" >= 0), "dropped_tokens" integer unsigned NOT NULL CHECK ("dropped_tokens" >= 0), "suggestions" text NOT NULL CHECK ((JSON_VALID("suggestions") OR "suggestions" IS NULL)), "conversation_id" char(32) NOT NULL REFERENCES "web_conversation" ("id") DEFERRABLE INITIALLY DEFERRED, "seen_from" bigint unsigned NOT NULL CHECK ("seen_from" >= 0), "saw_only_end" bool NOT NULL);
INSERT INTO "web_exchange" VALUES(1,'Name a colour.',4,'done','','Teal, a blue green.','',30,7,0,0,'[]','00000000000040008000000000000002',0,0);
INSERT INTO "web_exchange" VALUES(2,'Another?',2,'length','','Gold','',40,1,0,9,'["Why?"]','00000000000040008000000000000002',1,1);
CREATE INDEX "web_exchange_conversation_id_8a20a027" ON "web_exchange" ("conversation_id");
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('django_migrations',2);
INSERT INTO "sqlite_sequence" VALUES('web_exchange',2);
COMMIT;
