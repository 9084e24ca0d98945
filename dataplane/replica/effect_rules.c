#include "replica/effect_rules.h"

static const char *const names_by_form[] = {
    [FORM_OWN] = "lfanout flushall flushdb",
    [FORM_REPLACE] =
        ("del unlink set setnx setex psetex getset getdel mset msetnx incr decr incrby "
         "decrby incrbyfloat"),
    [FORM_EXPIRY] = "expire pexpire expireat pexpireat persist getex",
    [FORM_DERIVE] = ("lreset sunionstore sinterstore sdiffstore zunionstore zinterstore zdiffstore "
                     "zrangestore"),
    [FORM_COPY] = "copy",
    [FORM_RENAME] = "rename renamenx",
    [FORM_APPEND] = "append",
    [FORM_SET_BYTES] = "setrange",
    [FORM_SET_BIT] = "setbit",
    [FORM_PUSH_LEFT] = "lpush lpushx",
    [FORM_PUSH_RIGHT] = "rpush rpushx",
    [FORM_POP_LEFT] = "lpop",
    [FORM_POP_RIGHT] = "rpop",
    [FORM_POP_ANY] = "lmpop zmpop",
    [FORM_TRIM] = "ltrim",
    [FORM_LIST_SET] = "lset",
    [FORM_LIST_INSERT] = "linsert",
    [FORM_LIST_REMOVE] = "lrem",
    [FORM_LIST_MOVE] = "lmove rpoplpush",
    [FORM_NAMED] = ("badd bmergeex brem hset hmset hsetnx hmsetex hmergeex hincrby hdel sadd srem "
                    "zadd zincrby zrem"),
    [FORM_FIELD_FLOAT] = "hincrbyfloat",
    [FORM_RANGE] = "bremrange zremrangebyrank zremrangebyscore zremrangebylex zpopmin zpopmax",
    [FORM_SET_MOVE] = "smove",
    [FORM_SET_POP] = "spop",
};

static void check_family(const struct effect_rules *rules, const struct command_family *family)
{
    for (const struct command *row = family->commands; row < family->commands + family->count;
         row++) {
        CHECK(!(row->flags & COMMAND_WRITE) || effect_form_of(rules, row) != FORM_NONE);
        if (row->subcommands != NULL)
            check_family(rules, row->subcommands);
    }
}

void effect_rules_init(struct effect_rules *rules, const struct command_table *table)
{
    for (size_t form = FORM_OWN; form < COUNT_OF(names_by_form); form++) {
        for (const char *at = names_by_form[form]; *at != '\0'; at += *at == ' ') {
            struct bytes name = {at, strcspn(at, " ")};
            const struct command *command = command_find(table, name);
            CHECK(command != NULL);
            size_t place = effect_rule_place(rules, command);
            rules->commands[place] = command;
            rules->forms[place] = form;
            at += name.length;
        }
    }
    for (const struct command_family *const *family = table->families; *family != NULL; family++)
        check_family(rules, *family);
}
