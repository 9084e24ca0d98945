chart_js = '/usr/share/javascript/chart.js/chart.min.js'
if not import('fs').is_file(chart_js)
  error(chart_js + ' is missing; install libjs-chart.js')
endif

# Assembled apart from the C files, since a compiler cache does not see through .incbin.
page_files = files('page/index.html', 'page/style.css', 'page/icon.svg', 'page/main.js',
                   'page/charts.js', 'page/format.js', 'page/tables.js', chart_js)
page_object = custom_target('page', input: 'page.s', output: 'page.o', depend_files: page_files,
  command: [find_program('as'), '--noexecstack', '-I', meson.current_source_dir() / 'page',
            '-I', import('fs').parent(chart_js), '-o', '@OUTPUT@', '@INPUT@'])

web = declare_dependency(
  sources: [files('connections.c', 'guard.c', 'health.c', 'metrics.c', 'routes.c', 'web.c'),
            page_object])
