/* The page's files, each between the symbols NAME and NAME_end. */
    .macro embed name, file
    .globl \name, \name\()_end
\name:
    .incbin "\file"
\name\()_end:
    .endm

    .section .rodata
    embed page_html, "index.html"
    embed page_style, "style.css"
    embed page_icon, "icon.svg"
    embed page_main, "main.js"
    embed page_charts, "charts.js"
    embed page_format, "format.js"
    embed page_tables, "tables.js"
    embed page_chart_library, "chart.min.js"
