"""A template for every command that can be repeated at speed.

A command that changes a key's size comes with one that undoes it, so that any number of requests
leaves the data as it was. {v} is a value, {n} the number of items in a key and {mid} half
of it. Items are numbered from 0: a field is f<item>, a member m<item>, and its score 1<item>.
Where the peer lacks the command, its nearest equivalent follows " | ". A row is named for its
first command, or by a label in front.
"""

LOADS = (
    "SET str:<key> {v}",
    "SET ttl:<key> {v} EX 100000",
    "MSET num:<key> 1 float:<key> 1.5",
    "RPUSH list:<key> <each> 1<item> <end>",
    "HSET hash:<key> <each> f<item> 1<item> <end>",
    "SADD set:<key> <each> m<item> <end>",
    "ZADD zset:<key> <each> 1<item> m<item> <end>",
    "BADD tree:<key> <each> f<item> 1<item> <end> | "
    "ZADD tree:<key> <each> 0 f<item>1<item> <end>",
)

# These do not depend on the size of a key, and run at the usual size only.
UNSIZED = """
PING
TIME
DBSIZE
SELECT 0
HELLO 2
RESET
CLIENT ID
CLIENT SETNAME bench; CLIENT GETNAME
INFO
COMMAND COUNT
CONFIG GET maxmemory
SLOWLOG LEN
LATENCY LATEST
OBJECT ENCODING list:<key>
EXISTS str:<key> => :1
TOUCH str:<key> => :1
TYPE str:<key>
RANDOMKEY
SCAN 0
EXPIRE ttl:<key> 100000 => :1
PEXPIRE ttl:<key> 100000000 => :1
EXPIREAT ttl:<key> 9000000000 => :1
PEXPIREAT ttl:<key> 9000000000000 => :1
TTL ttl:<key>
PTTL ttl:<key>
EXPIRETIME ttl:<key>
PEXPIRETIME ttl:<key>
PERSIST ttl:<key>; EXPIRE ttl:<key> 100000
INCR num:<key>
DECR num:<key>
INCRBY num:<key> 7
DECRBY num:<key> 7
INCRBYFLOAT float:<key> 0.25
STRLEN str:<key>
GETBIT str:<key> 70
SETBIT str:<key> 70 1
LLEN list:<key>
HLEN hash:<key>
SCARD set:<key>
ZCARD zset:<key>
BCARD tree:<key> | ZCARD tree:<key>
MULTI; INCR num:<key>; GET str:<key>; EXEC => *2
DISCARD: MULTI; DISCARD
WATCH str:<key>; UNWATCH
"""

SIZED = """
ECHO {v}
GET str:<key> => $1..
SET str:<key> {v} => +
SETNX str:<key> {v} => :0
SETEX ttl:<key> 100000 {v}
PSETEX ttl:<key> 100000000 {v}
GETSET str:<key> {v} => $1..
GETEX ttl:<key> EX 100000 => $1..
GETDEL str:<key>; SET str:<key> {v}
APPEND new:<key> {v}; DEL new:<key>
GETRANGE str:<key> 4 -5 => $1..
SUBSTR str:<key> 4 -5 => $1..
SETRANGE str:<key> 0 {v}
BITCOUNT str:<key>
MGET <repeat:10> str:<other> <end> => *10
MSET <repeat:10> str:<other> {v} <end>
MSETNX <repeat:10> str:<other> {v} <end> => :0
DEL str:<key>; SET str:<key> {v}
UNLINK str:<key>; SET str:<key> {v}
RENAME list:<key> new:<key>; RENAME new:<key> list:<key>
RENAMENX list:<key> new:<key>; RENAMENX new:<key> list:<key>
MEMORY USAGE list:<key>
LPUSH list:<key> 1<item>; LPOP list:<key>
RPUSH list:<key> 1<item>; RPOP list:<key>
LPUSHX list:<key> 1<item>; LTRIM list:<key> 1 -1
RPUSHX list:<key> 1<item>; LTRIM list:<key> 0 -2
LINDEX list:<key> {mid} => $9
LSET list:<key> 0 100000000
LMOVE list:<key> list:<key> LEFT RIGHT; RPOPLPUSH list:<key> list:<key>
LMPOP 1 list:<key> LEFT; LPUSH list:<key> 100000000
LFANOUT LEFT 0 1<item> list:<key>; LPOP list:<key> | LPUSHX list:<key> 1<item>; LPOP list:<key>
HGET hash:<key> f<item> => $1..
HSET hash:<key> f<item> 1<item> => :0
HSETNX hash:<key> f<item> 1<item> => :0
HMSET hash:<key> <repeat:5> f<item> 1<item> <end>
HMGET hash:<key> <repeat:5> f<item> <end> => *5
HDEL hash:<key> f<item>; HSET hash:<key> f<item> 1<item>
HEXISTS hash:<key> f<item> => :1
HSTRLEN hash:<key> f<item>
HINCRBY hash:<key> f<item> 1
HINCRBYFLOAT hash:<key> f<item> 1
HRANDFIELD hash:<key>
HSCAN hash:<key> 0
HMSETEX new:<key> 100000 f<item> {v}; DEL new:<key> | \
HSET new:<key> f<item> {v}; PEXPIRE new:<key> 100000; DEL new:<key>
HMERGEEX hash:<key> -1 f<item> 1<item> | HSETNX hash:<key> f<item> 1<item>
SADD set:<key> new; SREM set:<key> new
SISMEMBER set:<key> m<item> => :1
SMISMEMBER set:<key> <repeat:5> m<item> <end> => *5
SRANDMEMBER set:<key>
SPOP: SADD new:<key> m<item>; SPOP new:<key>
SMOVE set:<key> new:<key> m<item>; SMOVE new:<key> set:<key> m<item>
SSCAN set:<key> 0
ZADD zset:<key> 1<item>.5 new; ZREM zset:<key> new
ZSCORE zset:<key> m<item> => $1..
ZMSCORE zset:<key> <repeat:5> m<item> <end> => *5
ZINCRBY zset:<key> 3 m<item>; ZINCRBY zset:<key> -3 m<item>
ZRANK zset:<key> m<item> => :0..
ZREVRANK zset:<key> m<item> => :0..
ZCOUNT zset:<key> 1<item> +inf
ZLEXCOUNT zset:<key> - +
ZRANGEBYSCORE zset:<key> 1<item> +inf LIMIT 0 10
ZREVRANGEBYSCORE zset:<key> 1<item> -inf LIMIT 0 10
ZRANGEBYLEX zset:<key> [m<item> + LIMIT 0 10
ZREVRANGEBYLEX zset:<key> [m<item> - LIMIT 0 10
ZRANDMEMBER zset:<key>
ZSCAN zset:<key> 0
ZPOPMIN: ZADD zset:<key> 0 new; ZPOPMIN zset:<key>
ZPOPMAX: ZADD zset:<key> 1e10 new; ZPOPMAX zset:<key>
ZMPOP: ZADD zset:<key> 0 new; ZMPOP 1 zset:<key> MIN
ZREMRANGEBYRANK: ZADD zset:<key> 0 new; ZREMRANGEBYRANK zset:<key> 0 0
ZREMRANGEBYSCORE: ZADD zset:<key> 0 new; ZREMRANGEBYSCORE zset:<key> 0 0
ZREMRANGEBYLEX: ZADD zset:<key> 0 a; ZREMRANGEBYLEX zset:<key> - [a
BGET tree:<key> f<item> => $9 | ZRANGEBYLEX tree:<key> [f<item> + LIMIT 0 1 => *1
BADD tree:<key> f<item>x 1; BREM tree:<key> f<item>x | \
ZADD tree:<key> 0 f<item>x1; ZREM tree:<key> f<item>x1
BMERGEEX tree:<key> -1 f<item> 1<item> | ZADD tree:<key> NX 0 f<item>1<item>
BREMRANGE: BADD tree:<key> a 1; BREMRANGE tree:<key> END a | \
ZADD tree:<key> 0 a1; ZREMRANGEBYLEX tree:<key> - [a1
"""

# These take time in proportion to a key's items, and run with a shallower pipeline.
LINEAR = """
KEYS str:0000000*
COPY list:<key> new:<key>; DEL new:<key>
LRANGE list:<key> 0 -1 => *{n}
LPOS list:<key> 1<item> => :0..
LINSERT list:<key> BEFORE 1<item> 7; LREM list:<key> 1 7
LRESET out:<key> -1 -1 <repeat:{n}> 1<item> <end> | \
DEL out:<key>; RPUSH out:<key> <repeat:{n}> 1<item> <end>
LMERGE 2 list:<key> list:<other> 20 | LRANGE list:<key> 0 -1; LRANGE list:<other> 0 -1
HGETALL hash:<key>
HKEYS hash:<key> => *{n}
HVALS hash:<key> => *{n}
SMEMBERS set:<key> => *{n}
SINTER set:<key> set:<other> => *{n}
SINTERCARD 2 set:<key> set:<other> => :{n}
SUNION set:<key> set:<other> => *{n}
SDIFF set:<key> set:<other> => *0
SINTERSTORE out:<key> set:<key> set:<other> => :{n}
SUNIONSTORE out:<key> set:<key> set:<other> => :{n}
SDIFFSTORE out:<key> set:<key> set:<other> => :0
ZRANGE zset:<key> 0 -1 WITHSCORES
ZREVRANGE zset:<key> 0 -1 => *{n}
ZRANGESTORE out:<key> zset:<key> 0 -1 => :{n}
ZINTER 2 zset:<key> zset:<other> => *{n}
ZINTERCARD 2 zset:<key> zset:<other> => :{n}
ZUNION 2 zset:<key> zset:<other> => *{n}
ZDIFF 2 zset:<key> zset:<other> => *0
ZINTERSTORE out:<key> 2 zset:<key> zset:<other> => :{n}
ZUNIONSTORE out:<key> 2 zset:<key> zset:<other> => :{n}
ZDIFFSTORE out:<key> 2 zset:<key> zset:<other> => :0
BRANGE tree:<key> -1 | ZRANGEBYLEX tree:<key> - +
BREVRANGE tree:<key> -1 | ZREVRANGEBYLEX tree:<key> + -
"""
