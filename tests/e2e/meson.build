e2e_programs = [
  executable('hiredis_client', 'hiredis_client.c',
             dependencies: dependency('hiredis', include_type: 'system')),
]
