rankd_find_library(CSV_LIBRARY csv libcsv-dev)

# The file formats parse buffers and need no daemon, so they are tested and fuzzed on their own.
add_library(rk_formats STATIC formats/array.c formats/buffer.c formats/cell.c formats/foreign.c
            formats/format.c formats/literal.c formats/npy.c formats/number.c formats/order_by.c
            formats/record.c formats/record_text.c formats/rows.c formats/table_by.c
            formats/table_keys.c formats/table_layout.c formats/table_types.c formats/text.c
            formats/text_line.c)
target_link_libraries(rk_formats PUBLIC rk_contract ${CSV_LIBRARY} m)

add_executable(rankctl bench.c budget.c command.c display.c info.c input.c job.c main.c merge.c
               options.c output.c print.c progress.c replacement.c sample.c sample_input.c
               scratch.c sort.c source.c stats.c stats_json.c stats_text.c stats_view.c
               table/batch.c table/gather.c table/parallel.c table/ranking.c table/runs.c
               table/sink.c table/table_job.c ties.c token_list.c topk.c)
target_link_libraries(rankctl PRIVATE rankd_static rk_formats Threads::Threads)
