programs += {'shrike': {
  'sources': files('main.c', 'telemetry.c'),
  'dependencies': [admin, drivers, engine, proxy, replica],
}}
