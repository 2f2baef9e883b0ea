-- conversations.sqlite3 as migration 0001_initial left it. Never edit this; add a newer file.
BEGIN TRANSACTION;
CREATE TABLE "django_migrations" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "app" varchar(255) NOT NULL, "name" varchar(255) NOT NULL, "applied" datetime NOT NULL);
INSERT INTO "django_migrations" VALUES(1,'web','0001_initial','2026-12-25 08:35:03.603711');
CREATE TABLE "web_conversation" ("id" char(32) NOT NULL PRIMARY KEY, "title" varchar(80) NOT NULL, "mode" varchar(16) NOT NULL, "updated" datetime NOT NULL);
INSERT INTO "web_conversation" VALUES('00000000000040008000000000000001','What is 17 × 23?','on','2026-12-25 08:35:03.607171');
CREATE TABLE "web_exchange" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "question" text NOT NULL, "question_tokens" integer unsigned NOT NULL CHECK ("question_tokens" >= 0), "status" varchar(16) NOT NULL, "reasoning" text NOT NULL, "answer" text NOT NULL, "error" text NOT NULL, "prompt_tokens" integer unsigned NOT NULL CHECK ("prompt_tokens" >= 0), "reply_tokens" integer unsigned NOT NULL CHECK ("reply_tokens" >= 0), "reasoning_tokens" integer unsigned NOT NULL CHECK ("reasoning_tokens" >= 0), "dropped_tokens" integer unsigned NOT NULL CHECK ("dropped_tokens" >= 0), "suggestions" text NOT NULL CHECK ((JSON_VALID("suggestions") OR "suggestions" IS NULL)), "conversation_id" char(32) NOT NULL REFERENCES "web_conversation" ("id") DEFERRABLE INITIALLY DEFERRED);
INSERT INTO "web_exchange" VALUES(1,'What is 17 × 23?',8,'done','17 × 23 = 340 + 51.','It is **391**.','',254,22,12,0,'["How did you get it?"]','00000000000040008000000000000001');
INSERT INTO "web_exchange" VALUES(2,'How did you get it?',6,'stopped','','Voilà: 17 × 20','',275,9,0,0,'[]','00000000000040008000000000000001');
CREATE INDEX "web_exchange_conversation_id_8a20a027" ON "web_exchange" ("conversation_id");
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('django_migrations',1);
INSERT INTO "sqlite_sequence" VALUES('web_exchange',2);
COMMIT;
