#include "base/safe_text.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/compiler.h"

// Controls, and characters that are blank, have no width, reorder text or are not characters.
static const struct {
    uint32_t first;
    uint32_t last;
} hidden[] = {
    {0x00, 0x1f},     {0x7f, 0xa0},     {0xad, 0xad},     {0x34f, 0x34f},      {0x61c, 0x61c},
    {0x115f, 0x1160}, {0x180b, 0x180f}, {0x2000, 0x200f}, {0x2028, 0x202f},    {0x205f, 0x206f},
    {0x3000, 0x3000}, {0x3164, 0x3164}, {0xd800, 0xf8ff}, {0xfdd0, 0xfdef},    {0xfe00, 0xfe0f},
    {0xfeff, 0xfeff}, {0xffa0, 0xffa0}, {0xfff0, 0xffff}, {0x40000, 0x1fffff},
};

// The length of the visible character that `bytes` starts with, or 0.
static size_t visible_length(struct bytes bytes)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *at = (const unsigned char *)bytes.data;
    size_t length = at[0] < 0x80 ? 1 : (size_t)__builtin_clz(~((uint32_t)at[0] << 24));
    if ((at[0] & 0xc0) == 0x80 || length > 4 || length > bytes.length)
        return 0;
    uint32_t code = length == 1 ? at[0] : at[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3f);
    }
    for (size_t i = 0; i < COUNT_OF(hidden) && code >= hidden[i].first; i++) {
        if (code <= hidden[i].last)
            return 0;
    }
    return code >= least[length] ? length : 0;
}

char *safe_text_write(struct bytes bytes, char *text, size_t room)
{
    size_t used = 0;
    while (bytes.length > 0) {
        char escape[sizeof("\\xff")];
        size_t length = visible_length(bytes);
        struct bytes piece =
            bytes.data[0] == '\\' ? BYTES("\\\\") : (struct bytes){bytes.data, length};
        if (length == 0) {
            snprintf(escape, sizeof(escape), "\\x%02x", (unsigned char)bytes.data[0]);
            piece = bytes_of_text(escape);
            length = 1;
        }
        if (used + piece.length >= room)
            break;
        memcpy(text + used, piece.data, piece.length);
        used += piece.length;
        bytes = bytes_after(bytes, length);
    }
    text[used] = '\0';
    return text;
}

struct bytes safe_text_read(const char *text, char *bytes)
{
    size_t length = 0;
    while (*text != '\0') {
        if (text[0] == '\\' && text[1] == 'x' && isxdigit((unsigned char)text[2]) &&
            isxdigit((unsigned char)text[3])) {
            bytes[length++] = (char)strtoul((char[]){text[2], text[3], '\0'}, NULL, 16);
            text += 4;
        } else {
            bytes[length++] = text[0];
            text += text[0] == '\\' && text[1] == '\\' ? 2 : 1;
        }
    }
    return (struct bytes){bytes, length};
}
