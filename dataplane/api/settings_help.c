// The table of settings as --help and as the manual.
#include "api/setting.h"

void settings_write_help(FILE *out)
{
    fputs("Shrike, a timeline cache that speaks the Redis protocol.\n"
          "\n"
          "Usage:\n"
          "  shrike                                   DPDK on a private link, at 127.77.0.2\n"
          "  shrike --device DEVICE --address CIDR    DPDK on a port of your own\n"
          "  shrike --listen HOST:PORT                kernel sockets, with no privileges\n"
          "\n"
          "Options:\n",
          out);
    const struct setting *setting;
    for (size_t i = 0; (setting = setting_at(i)) != NULL; i++) {
        if (setting->help == NULL)
            continue;
        fprintf(out, "  --%s", setting->name);
        if (setting->argument != NULL)
            fprintf(out, " %s", setting->argument);
        const char *initial = setting->initial ? setting->initial : setting->derived;
        if (initial != NULL && setting->argument != NULL)
            fprintf(out, "  (default: %s)", initial);
        fprintf(out, "\n      %s\n", setting->help);
    }
    fputs("  --version\n      Print the version.\n"
          "  --help[=markdown]\n      Print this, or the manual's table of settings.\n",
          out);
}

void settings_write_markdown(FILE *out)
{
    fputs("| Setting | Default | `CONFIG SET` | Meaning |\n|---|---|---|---|\n", out);
    const struct setting *setting;
    for (size_t i = 0; (setting = setting_at(i)) != NULL; i++) {
        if (setting->help == NULL)
            continue;
        fprintf(out, "| `%s%s%s` | ", setting->name, setting->argument ? " " : "",
                setting->argument ? setting->argument : "");
        if (setting->initial != NULL)
            fprintf(out, "`%s`", setting->initial);
        else
            fputs(setting->derived ? setting->derived : "none", out);
        fprintf(out, " | %s | %s |\n", setting->live ? "yes" : "no", setting->help);
    }
}
