# Writes the page's files in FOLDER to OUTPUT as C++ strings. The script's modules are joined into
# one, each after those that it imports, so their imports go.
file(READ ${FOLDER}/page.html page)
file(READ ${FOLDER}/page.css style)
foreach(module dom wait_graph finding overview timeline_canvas timeline steps main)
  file(READ ${FOLDER}/${module}.js text)
  string(REGEX REPLACE "import {[^}]*} from \"[^\"]*\";\n" "" text "${text}")
  string(APPEND script "${text}")
endforeach()
file(WRITE ${OUTPUT}
  "constexpr std::string_view kPage = R\"embedded(${page})embedded\";\n"
  "constexpr std::string_view kStyle = R\"embedded(${style})embedded\";\n"
  "constexpr std::string_view kScript = R\"embedded(${script})embedded\";\n")
